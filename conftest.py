import os

# Before anything imports MLflow, doctests included: tests talk to nothing but this machine.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
