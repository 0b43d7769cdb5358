"""What a kernel needs to know about a CPU, and the step from LLVM's IR to machine code."""

import contextlib
import functools
import os
import pickle
import sys
from dataclasses import dataclass

import llvmlite.binding as llvm

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()


class UnsupportedError(Exception):
    """The engine leaves this to PyTorch; the message says why."""


@dataclass(frozen=True)
class InstructionSet:
    lanes: int  # floats in a vector register
    registers: int
    cache: int  # floats in a typical core's second-level cache
    needs: tuple[str, ...]


INSTRUCTION_SETS = {
    "avx512": InstructionSet(16, 32, 1 << 18, ("avx512f", "avx512dq", "avx512vl")),
    "avx2": InstructionSet(8, 16, 1 << 17, ("avx2", "fma")),
    "neon": InstructionSet(4, 32, 1 << 18, ("neon",)),
}


@dataclass(frozen=True)
class Target:
    """Kernels take their shape from `isa`; LLVM maps them onto whatever `cpu` really has."""

    isa: str
    triple: str
    cpu: str
    features: str

    @property
    def lanes(self) -> int:
        return INSTRUCTION_SETS[self.isa].lanes

    @property
    def registers(self) -> int:
        return INSTRUCTION_SETS[self.isa].registers

    @property
    def cache(self) -> int:
        return INSTRUCTION_SETS[self.isa].cache

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    def vectors(self, floats: int) -> int:
        return -(-floats // self.lanes)

    def padded(self, floats: int) -> int:
        return self.vectors(floats) * self.lanes

    def machine(self) -> llvm.TargetMachine:
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(cpu=self.cpu, features=self.features, opt=2, jit=True)

    def assemble(self, source: str) -> bytes:
        """A module's IR, optimised, as an object file."""
        parsed, machine = llvm.parse_assembly(source), _shared_machine(self)
        parsed.triple, parsed.data_layout = self.triple, str(machine.target_data)
        # Kernels arrive vectorised and unrolled, so LLVM's full pipeline would only double the wait.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_loop_rotate_pass()
        passes.add_simplify_cfg_pass()
        passes.run(parsed, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions()))
        return machine.emit_object(parsed)


_shared_machine = functools.cache(Target.machine)  # a new one takes milliseconds to set itself up


def host() -> Target:
    """This CPU, with the kernel shapes that `STRIATE_ISA` names, or else with its own."""
    return _host(os.environ.get("STRIATE_ISA", "").lower())


@functools.cache
def _host(isa: str) -> Target:
    if isa and isa not in INSTRUCTION_SETS:
        raise ValueError(f"STRIATE_ISA is {isa!r}; choose from {', '.join(INSTRUCTION_SETS)}")
    triple = llvm.get_process_triple()
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # on Apple's chips LLVM knows the features from the name alone
        features = llvm.FeatureMap()
    if triple.startswith(("aarch64", "arm64")):
        features["neon"] = True
    usable = [name for name, it in INSTRUCTION_SETS.items() if all(map(features.get, it.needs))]
    if not usable:
        raise UnsupportedError("this CPU has none of AVX-512, AVX2 and NEON")
    if isa == "avx2":
        features.update({name: False for name in features if name.startswith(("avx512", "avx10"))})
    return Target(isa or usable[0], triple, llvm.get_host_cpu_name(), features.flatten())


if __name__ == "__main__":  # as one of the processes of `runtime.assembly`
    with contextlib.suppress(EOFError):
        while True:
            fields, source = pickle.load(sys.stdin.buffer)
            sys.stdout.buffer.write(pickle.dumps(Target(*fields).assemble(source)))
            sys.stdout.buffer.flush()
