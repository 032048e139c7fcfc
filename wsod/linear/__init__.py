"""The paper's linear model: region pooling, the objectives and their solvers."""
