package com.acme.billing;

public final class Invoice {
    public static void send() {}
}
