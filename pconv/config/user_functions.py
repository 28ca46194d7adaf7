"""Adding the code hashes of user functions to a run's configuration."""

from pconv.config.code_hash import hash_user_function
from pconv.config.overrides import Overrides, find_config_location
from pconv.config.run_spec import RunConfig
from pconv.errors import UserError


class CodeHashCache:
    def __init__(self) -> None:
        self._hashes: dict[str, str] = {}  # by FILE.py:FUNCTION

    def add_to_config(self, run_config: RunConfig, override_chain: list[Overrides]) -> RunConfig:
        """Return `run_config` with the code hash of each user function that it names."""

        def get_hash(key: str, reference: str) -> str:
            if reference not in self._hashes:
                try:
                    self._hashes[reference] = hash_user_function(reference).hash
                except UserError as error:
                    location = find_config_location(key, override_chain, "")
                    raise UserError(f"{location}: {error}") from None
            return self._hashes[reference]

        return run_config.with_code_hashes(get_hash)
