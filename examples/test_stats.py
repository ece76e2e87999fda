"""These tests fail until the demo's team has written the functions."""

# pyright: basic, reportAttributeAccessIssue=false

import unittest

import stats


class Stats(unittest.TestCase):
    def test_mean(self):
        self.assertEqual(stats.mean([1, 2, 6]), 3)

    def test_median(self):
        self.assertEqual(stats.median([6, 1, 2]), 2)
        self.assertEqual(stats.median([6, 1, 2, 3]), 2.5)

    def test_summary(self):
        self.assertEqual(stats.summary([1, 2, 6]), "mean 3, median 2")
