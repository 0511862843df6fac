"""Keep all that an export of ours records, when its weights are taken out again."""

from dataclasses import replace
from pathlib import Path

from yoloconv.contract.description import KEPT_CLASSES, PARTIAL, Description
from yoloconv.contract.recipe import Recipe
from yoloconv.darknet.layers import Network
from yoloconv.errors import ModelError, WeightsError
from yoloconv.importing.recipe.ports import PORTS, Port


def recorded_ports(own: Description) -> tuple[Port, ...]:
    trainer = own.recipe.trainer if own.recipe else None
    if trainer is None:
        return ()
    if trainer.value not in PORTS:
        raise ModelError(
            f"the export was trained with {trainer.value!r}, which only a later yoloconv knows.", "Upgrade it."
        )
    return (PORTS[trainer.value],)


def kept_sources(own: Description | None) -> dict[str, str]:
    if own is None:
        return {}
    return {key: own.sources[key] for key in (KEPT_CLASSES, PARTIAL) if key in own.sources}


def with_recorded(proven: Recipe, own: Description, network: Network, path: Path) -> Recipe:
    """What was only assumed stays so: passing through a file makes it no surer."""
    recorded = own.recipe or Recipe()
    in_export = [(rule.kind, rule.new_coords) for rule in recorded.decoding.value] if recorded.decoding else []
    in_cfg = [(head.decoding.kind, head.decoding.new_coords) for head in network.heads]
    if in_export != in_cfg or [head.boxes_per_cell for head in own.heads] != [
        head.decoding.boxes_per_cell for head in network.heads
    ]:
        raise WeightsError(
            f"{path} records other kinds of head than {network.path} has.", "Give the cfg that it was made from."
        )
    facts = proven.facts
    for name, fact in recorded.facts.items():
        if name in facts:  # it must be what the proof ran with
            fact = replace(fact, value=facts[name].value)
        if fact.origin not in ("assumed", "unknown"):
            fact = replace(fact, origin="stored", ground="the export's description")
        facts[name] = fact
    return Recipe(**facts)
