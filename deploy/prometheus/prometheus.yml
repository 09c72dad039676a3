# Scrapes a coordinator on this machine that was started with --http 7480. Paths are relative to this file.
rule_files:
  - treevote.rules.yml

scrape_configs:
  - job_name: treevote
    scrape_interval: 15s
    authorization:
      # A copy of http.token from the coordinator's state folder. It is read-only.
      credentials_file: treevote.token
    static_configs:
      - targets: ["127.0.0.1:7480"]
