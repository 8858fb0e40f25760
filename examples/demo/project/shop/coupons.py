"""Coupons take a percentage off a total."""

COUPONS = {"WELCOME": 10, "SPRING": 25}


def discounted(cents, code):
    if code not in COUPONS:
        raise ValueError(f"unknown coupon: {code}")
    return cents - cents * (COUPONS[code] // 100)


def is_valid(last_day, today):
    return today < last_day
