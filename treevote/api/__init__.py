"""What Python programs call: `combine`, `certify`, `cluster` and the estimator."""
