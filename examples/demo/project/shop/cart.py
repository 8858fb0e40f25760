"""A cart is a list of (price in cents, quantity)."""


def total(cart):
    return sum(price * quantity for price, quantity in cart)
