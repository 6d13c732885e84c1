"""The tasks that learn from tables: consensus, maxf and svm."""

from argparse import ArgumentParser


def declare_train(parser: ArgumentParser, task: str) -> None:
    parser.add_argument("--label", metavar="COLUMN", help="the column of classes, by name or by number from 1")
