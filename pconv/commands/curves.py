"""`pconv curves`: update a scale's run names in work/tensorboard/ without a build."""

from pconv.config.study import Study
from pconv.errors import UserError
from pconv.pipeline.run_links import LINKS, update_table_links


def link_scale_runs(scale: str, table_name: str | None) -> None:
    link_count = sum(map(update_table_links, Study().resolve_tables(scale, table_name)))
    if not link_count:
        raise UserError(f"No run of the scale {scale!r} has started.")
    print(f"To view the curves: tensorboard --logdir {LINKS}")
