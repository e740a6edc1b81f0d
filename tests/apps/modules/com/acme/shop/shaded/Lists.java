package com.acme.shop.shaded;

public final class Lists {
    public static void copy() {}
}
