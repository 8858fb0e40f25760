import unittest

from shop.checkout import total


class TotalTest(unittest.TestCase):
    def test_adds_up_the_cart(self):
        self.assertEqual(total([(3, 2), (4, 1)], []), 10)

    def test_takes_the_best_discount(self):
        self.assertEqual(total([(10, 1)], [1, 3]), 7)
