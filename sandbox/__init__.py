"""Generated drives for the demo and the tests."""
