package com.acme.shop.domain;

public final class Order {
    public static void place() {}
}
