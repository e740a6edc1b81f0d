package com.acme.shop.web;

import java.io.BufferedReader;
import java.io.InputStreamReader;

/** Calls into each of its other modules, once as it starts and then for each line of input. */
public final class Main {
    static void job() {
        com.acme.shop.domain.Order.place();
        com.acme.shop.shaded.Lists.copy();
        com.acme.billing.Invoice.send();
    }

    public static void main(String[] arguments) throws Exception {
        job();
        System.out.println("ready");
        for (BufferedReader input = new BufferedReader(new InputStreamReader(System.in)); input.readLine() != null; ) {
            job();
            System.out.println("done");
        }
    }
}
