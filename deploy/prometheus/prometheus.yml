# For a Prometheus on the compose file's network.
global:
  scrape_interval: 15s
rule_files:
  - alerts.yml
scrape_configs:
  - job_name: wakeloop
    authorization:
      credentials_file: token
    static_configs:
      - targets: ["server:8420"]
