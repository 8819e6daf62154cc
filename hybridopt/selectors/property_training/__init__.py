"""Training and validation of the models that predict a landscape's high-level properties."""
