# For a Prefect work pool, in place of `swarmcluster serve`. The pool's workers need swarmcluster.
#   prefect work-pool create clustering --type process
#   prefect deploy --all --prefect-file deploy/prefect.yaml
# Set no concurrency limit: a series' lease keeps its runs apart, and outlasts a server's restart.
name: swarmcluster

# The flows are installed, so there is no code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /

deployments:
  - name: segments
    entrypoint: swarmcluster.flows.prefect_flows.cluster_flow
    work_pool:
      name: clustering
    schedules:
      - cron: &nightly "0 2 * * *"
        timezone: Europe/Berlin
    parameters:
      job:
        inputs: ["s3://example-bucket/customers/"]
        output: s3://example-bucket/segments
        cron: *nightly  # makes the output a series of dated runs
        method: bee
        k: "4..12"
        id: customer_id

  - name: assign
    entrypoint: swarmcluster.flows.prefect_flows.predict_flow
    work_pool:
      name: clustering
    schedules:
      - cron: &hourly "30 * * * *"
    parameters:
      job:
        model: s3://example-bucket/segments
        inputs: ["s3://example-bucket/new-customers/"]
        output: s3://example-bucket/assigned
        cron: *hourly
