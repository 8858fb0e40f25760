import unittest

from shop.cart import total


class TotalTest(unittest.TestCase):
    def test_adds_up_the_cart(self):
        self.assertEqual(total([(300, 2), (400, 1)]), 1000)
