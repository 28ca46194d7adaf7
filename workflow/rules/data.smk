checkpoint data:
    """Build a dataset's subsets. Their digests then determine which records are valid."""
    output:
        build.get_sentinel_pattern("data"),
    log:
        "work/logs/data/{name}.log",
    priority: 6  # an invalid source fails before any training
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    threads: job_resources.get_data_thread_count
    resources:
        own_cores=job_resources.get_local_core_count,
    shell:
        "pconv job data {output:q} 2>&1 | tee {log:q} >&2"


checkpoint audit:
    """Check whether stored runs of custom networks are outdated, and must be retrained."""
    output:
        build.get_sentinel_pattern("audit"),
    log:
        "work/logs/audit/{name}.log",
    priority: 6
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    resources:
        own_cores=1,
    shell:
        "pconv job audit {output:q} >{log:q} 2>&1"
