"""The constraint on the wildcard `table` in results/SCALE/TABLE.*. It matches only existing tables,
so that custom rules can write other files under results/."""

import re

from pconv.config import paths
from pconv.config.scales import list_scale_names
from pconv.config.study import Study
from pconv.config.tables import RESERVED_TABLE_NAMES
from pconv.errors import UserError

# Any table name. It excludes the files of other rules, such as all.md and TABLE.curve.csv.
ANY_TABLE = rf"(?!(?:{'|'.join(RESERVED_TABLE_NAMES)})\.)[^/.]+"


def build_table_regex(study: Study, *, networks: bool) -> str:
    """Match the names of either the tables that describe a network, or all other tables."""
    patterns = [
        re.escape(name) for name, table in study.tables.items() if bool(table.network) == networks
    ]
    for scale in list_scale_names():
        in_scale = f"(?<={re.escape(f'{paths.get_results_directory(scale)}/')})"
        try:
            catalog = study.load_catalog(scale)
        except UserError:
            # The error is raised again only if a table of this scale is requested.
            if not networks:
                not_shared = "".join(rf"(?!{re.escape(name)}\.)" for name in study.tables)
                patterns.append(in_scale + not_shared + ANY_TABLE)
            continue
        patterns += [
            in_scale + re.escape(name)
            for name in catalog.own_table_names
            if bool(catalog.tables[name].network) == networks
        ]
    return "|".join(patterns) or "(?!)"
