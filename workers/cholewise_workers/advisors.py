"""The advisors of stored configurations, compiled once in each process."""

import threading
from functools import lru_cache

from cachetools import LRUCache, cachedmethod

from cholewise_model.advisor import Advisor
from cholewise_model.decision.policy import parse_stored_policy
from cholewise_model.inference.network import parse_network
from cholewise_store.repositories.configuration import Configuration, get_model_text, get_policy_text
from cholewise_store.transaction import Snapshot

MAX_CACHED_ADVISORS = 8


class AdvisorCache:
    def __init__(self) -> None:
        self._cache: LRUCache[object, Advisor] = LRUCache(MAX_CACHED_ADVISORS)
        self._lock = threading.Lock()

    def get_advisor(self, snapshot: Snapshot, configuration: Configuration, *, shadow: bool = False) -> Advisor:
        model_id = configuration.shadow_model_id if shadow else configuration.model_id
        assert model_id is not None
        return self._compile_advisor(snapshot, configuration.id, model_id)

    @cachedmethod(lambda self: self._cache, key=lambda _self, _snapshot, *ids: ids, lock=lambda self: self._lock)
    def _compile_advisor(self, snapshot: Snapshot, configuration_id: int, model_id: int) -> Advisor:
        return _build_advisor(get_model_text(snapshot, model_id), get_policy_text(snapshot, configuration_id))


@lru_cache(MAX_CACHED_ADVISORS)
def _build_advisor(model_text: str, policy_text: str) -> Advisor:
    """Return an advisor that is shared by all configurations with these texts, as after a change of mode."""
    return Advisor(parse_network(model_text), parse_stored_policy(policy_text))
