"""Solve the problem that some drawn rows make.

`methods` chooses how. `huber` finds a rough point cheaply, and `narrowing` makes that exact.
"""
