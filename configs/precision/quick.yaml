# @package _global_
target_error: 0.2
max_minutes: 2
