package com.example.billing;

import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.ReentrantLock;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

/** Each method has one problem, unless it is cured. */
@Service
class BillingService {
    private static final boolean IS_CURED = Boolean.getBoolean("cured");

    private static final class Counter {}

    private final Counter counter = new Counter();
    private final ReentrantLock rates = new ReentrantLock();
    private final ExecutorService mailer = Executors.newFixedThreadPool(IS_CURED ? 8 : 1, task -> new Thread(task, "mailer-1"));
    private final Invoices invoices;
    private final JdbcTemplate jdbc;

    BillingService(Invoices invoices, JdbcTemplate jdbc) {
        this.invoices = invoices;
        this.jdbc = jdbc;
    }

    @Transactional(readOnly = true)
    List<Integer> summarise() {
        List<Integer> sizes = new java.util.ArrayList<>();
        for (Invoice invoice : IS_CURED ? invoices.findWithLines() : invoices.findAll()) {
            sizes.add(invoice.getLines().size());
        }
        return sizes;
    }

    String revenue() {
        return jdbc.queryForObject(IS_CURED ? "select 'cached'" : "select pg_sleep(0.08)", String.class);
    }

    String history(String customer, int year) {
        return jdbc.queryForObject("select pg_sleep(?)", String.class, !IS_CURED && customer.equals("globex") ? 0.15 : 0);
    }

    long tax() {
        long rounds = 0;
        for (long end = System.nanoTime() + (IS_CURED ? 0 : 80_000_000); System.nanoTime() < end; ) {
            rounds++;
        }
        return rounds;
    }

    @Transactional
    long export() throws InterruptedException {
        pause();
        return invoices.count();
    }

    int nextNumber() throws InterruptedException {
        synchronized (counter) {
            return pause();
        }
    }

    int rate() throws InterruptedException {
        rates.lock();
        try {
            return pause();
        } finally {
            rates.unlock();
        }
    }

    int archive() {
        if (!IS_CURED) { // Collects.
            System.gc();
        }
        return 0;
    }

    int mail() throws Exception {
        return mailer.submit(BillingService::pause).get();
    }

    int refund(long id) {
        if (!IS_CURED) {
            throw new IllegalStateException("invoice " + id + " is not paid");
        }
        return 0;
    }

    static int pause() throws InterruptedException {
        if (!IS_CURED) { // Sleeps.
            Thread.sleep(30);
        }
        return 0;
    }
}
