"""Ways to see inside any `torch.nn.Module`. Each leaves its mode, hooks and gradients as it found them."""

from . import pictures
from .activation_maps import grad_cam
from .deconvolution import deconvnet
from .dreams import dream
from .features import feature_maps, hidden_features
from .fooling import Fooling, fooling_images
from .neighbour_maps import tsne
from .occlusion_maps import occlusion
from .patches import Patch, strongest_patches
from .perturbations import Adversarial, fgsm, pgd, robustness, smallest_perturbation
from .probe import Normalised
from .receptive_fields import receptive_field
from .style import stylize
from .weights import combinations, filters
from .words import Phrase, deciding_words, strongest_phrases

__all__ = [
    "Adversarial",
    "Fooling",
    "Normalised",
    "Patch",
    "Phrase",
    "combinations",
    "deciding_words",
    "deconvnet",
    "dream",
    "feature_maps",
    "fgsm",
    "filters",
    "fooling_images",
    "grad_cam",
    "hidden_features",
    "occlusion",
    "pgd",
    "pictures",
    "receptive_field",
    "robustness",
    "smallest_perturbation",
    "strongest_patches",
    "strongest_phrases",
    "stylize",
    "tsne",
]
