"""The trainer as an actor of a Ray cluster, which ends it when the driver goes away."""

from magnon_verl.core.machinery.imports import quick_imports
from magnon_verl.core.protocol.errors import InputError
from magnon_verl.core.trainer.launch.run_spec import Hardware, Outcome, RunSpec


class ClusterRunner:
    """Its arguments and its result are JSON text."""

    def run(self, spec_json: str, hardware_json: str) -> str:
        """Train in this process, and return the `Outcome`."""
        spec = RunSpec.model_validate_json(spec_json)
        try:
            for path in (*(data.path for data in spec.run.data), spec.run.base_model.path):
                if not path.exists():
                    raise InputError(
                        f"The cluster cannot see {path}. The run directory and the model must be "
                        "on storage that its nodes share, under the same paths."
                    )
            with quick_imports():
                from magnon_verl.core.trainer.launch.session import Session
            Session(spec, Hardware.model_validate_json(hardware_json)).train()
        except Exception as error:
            return Outcome.of_failure(error).model_dump_json()
        return Outcome().model_dump_json()
