"""The checks of `wakeloop doctor`, a module for each thing that a fleet depends on."""
