# The rules that write under results/. `update` restores a job's previous outputs if it fails.
# Modification times trigger no job: the input functions compare stamp files, and return only the
# inputs that this build creates.


rule record:
    """Write a run's record and grids, or copy them from another scale that has the same run."""
    input:
        build.make_job_input_function("record"),
    output:
        build.get_sentinel_pattern("record"),
    log:
        "work/logs/record/{name}.log",
    priority: 5
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    params:
        description=build.get_description,
    message:
        "Recording {params.description}"
    shell:
        "pconv job record {output:q} 2>&1 | tee {log:q} >&2"


rule aggregate:
    """Write a table of scores over seeds, with its plot and samples."""
    input:
        build.make_table_input_function("aggregate"),
    output:
        list_result_outputs("aggregate"),
    log:
        "work/logs/aggregate/{scale}{table}.log",
    wildcard_constraints:
        table=build.get_table_regex(networks=False),
    priority: 5
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    resources:
        own_cores=1,
    params:
        rule_name="aggregate",
    shell:
        "pconv job write {params.rule_name} {output:q} 2>&1 | tee {log:q} >&2"


use rule aggregate as curves with:
    """Write a table's scores during training."""
    input:
        build.make_table_input_function("curves"),
    output:
        list_result_outputs("curves"),
    log:
        "work/logs/curves/{scale}{table}.log",
    params:
        rule_name="curves",


use rule aggregate as describe with:
    """Write a table of a network's layers."""
    input:
        build.make_table_input_function("describe"),
    output:
        list_result_outputs("describe"),
    log:
        "work/logs/describe/{scale}{table}.log",
    wildcard_constraints:
        table=build.get_table_regex(networks=True),
    params:
        rule_name="describe",


use rule aggregate as claims with:
    """Write the verdicts and the report from the finished runs."""
    input:
        build.list_claims_inputs,
    output:
        list_result_outputs("claims", prefix="", category="Verdicts"),
    log:
        "work/logs/claims/{scale}claims.log",
    priority: 0
    resources:
        own_cores=0,
    params:
        rule_name="claims",


rule collect:
    """Combine the verdicts and every table of a scale into one Markdown file."""
    input:
        sources=ancient(build.list_markdown_sources),
        triggers=build.list_collect_inputs,  # a deferred input function must be the last
    output:
        update("results/{scale}all.md"),
    log:
        "work/logs/collect/{scale}all.log",
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    shell:
        "pconv job collect {output:q} {input.sources:q} >{log:q} 2>&1"
