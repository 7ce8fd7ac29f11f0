"""Motion-forecasting scenarios, from ScenarioNet and Argoverse 2, as driving logs with maps."""
