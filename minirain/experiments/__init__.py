"""The paper's experiment, with the controls that it lacks."""
