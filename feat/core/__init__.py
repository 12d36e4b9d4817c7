"""What everything builds on: the path log-ratio, SMC, schedules, tasks and their checkpoints, the budget."""
