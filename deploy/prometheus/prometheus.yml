# A scrape job for swarm. The alerts expect the job's name.
# The token's file holds the value of one under http.tokens with `can: [metrics]`.

rule_files: [alerts.yml]

scrape_configs:
  - job_name: swarm
    scrape_interval: 30s
    authorization: {credentials_file: swarm-token}
    static_configs:
      - targets: ["127.0.0.1:8420"]   # in a fleet, every worker
