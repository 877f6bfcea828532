"""Programs that measure, each in a process of its own. They judge nothing: tests read their files.

Each module has `record(name, folder)`, which returns what the profiles that it saves do not hold.
"""
