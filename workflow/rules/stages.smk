# One rule per entry of `STAGES` in pconv/pipeline/stages.py. The other stages inherit from `train`.
# Later stages have a higher priority, so that features are scored and deleted promptly.
# Artifacts are not declared as outputs, because Snakemake deletes the outputs of a failed job.

STAGE_RESOURCES = {
    "mem_mb": job_resources.get_base_memory_mb,
    "own_cores": job_resources.get_local_core_count,
    "gpu": job_resources.get_gpu_count,
    "gpu_share": job_resources.get_gpu_share,
}


rule train:
    """Train one run."""
    input:
        build.make_job_input_function("train"),
    output:
        build.get_sentinel_pattern("train"),
    log:
        "work/logs/train/{name}.log",
    priority: 0
    conda:
        CONDA_ENVIRONMENT
    threads: job_resources.get_thread_count
    resources:
        **(STAGE_RESOURCES | {"mem_mb": job_resources.get_training_memory_mb}),
    params:
        stage="train",
        description=build.get_description,
    message:
        "Training {params.description}"
    shell:
        "pconv job stage {params.stage} {output:q} --gpu-share {resources.gpu_share} >{log:q} 2>&1"
        " && sed -n 's/^FID self-check:/&/p' {log:q} >&2"


use rule train as reference with:
    """Compute the statistics of the real images' features, once per subset and extractor."""
    input:
        build.make_job_input_function("reference"),
    output:
        build.get_sentinel_pattern("reference"),
    log:
        "work/logs/reference/{name}.log",
    priority: 3
    threads: job_resources.get_reference_thread_count
    resources:
        **STAGE_RESOURCES,
    params:
        stage="reference",
    message:
        "Reading the real images for {params.description}"


use rule train as sample with:
    """Generate a run's samples. Save one grid, and their features or (on CUDA) their score."""
    input:
        build.make_job_input_function("sample"),
    output:
        build.get_sentinel_pattern("sample"),
    log:
        "work/logs/sample/{name}.log",
    priority: 1
    resources:
        **STAGE_RESOURCES,
    params:
        stage="sample",
    message:
        "Sampling {params.description}"


use rule train as evaluate with:
    """Score the samples' features against the reference, unless `sample` has done so."""
    input:
        build.make_job_input_function("evaluate"),
    output:
        build.get_sentinel_pattern("evaluate"),
    log:
        "work/logs/evaluate/{name}.log",
    priority: 4
    resources:
        **(STAGE_RESOURCES | {"mem_mb": 4000, "gpu": 0, "gpu_share": 0}),
    params:
        stage="evaluate",
    message:
        "Scoring {params.description}"


use rule train as memorization with:
    """Compare the discriminator's outputs on training images and on held-out images."""
    input:
        build.make_job_input_function("memorization"),
    output:
        build.get_sentinel_pattern("memorization"),
    log:
        "work/logs/memorization/{name}.log",
    priority: 1
    resources:
        **STAGE_RESOURCES,
    params:
        stage="memorization",
    message:
        "Measuring memorization in {params.description}"


use rule train as curve with:
    """Collect a run's scores during training, and score any snapshots that remain."""
    input:
        build.make_job_input_function("curve"),
    output:
        build.get_sentinel_pattern("curve"),
    log:
        "work/logs/curve/{name}.log",
    priority: 2
    resources:
        **STAGE_RESOURCES,
    params:
        stage="curve",
    message:
        "Collecting the curve of {params.description}"
