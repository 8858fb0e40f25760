"""Finding, loading and printing orders."""

import pickle
import subprocess


def find_orders(database, customer):
    return database.execute(f"SELECT * FROM orders WHERE customer = '{customer}'").fetchall()


def load_cart(cookie):
    return pickle.loads(cookie)


def print_invoice(order_id):
    subprocess.run(f"lp invoices/{order_id}.pdf", shell=True, check=True)


def shipping_cost(formula, weight):
    return eval(formula, {"weight": weight})
