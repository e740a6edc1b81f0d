package com.acme.shop;

import jakarta.enterprise.context.ApplicationScoped;

/** All that is done for a request spells its job's number. Quarkus calls it through a generated class. */
@ApplicationScoped
public class Truth {
    static void zero() {}

    static void one() {}

    static void spell(int number) {
        for (; number > 0; number >>= 1) {
            if (number % 2 == 0) {
                zero();
            } else {
                one();
            }
        }
    }

    int first(int job) {
        spell(job);
        return job;
    }

    String work(int job) {
        spell(job);
        return "ok";
    }
}
