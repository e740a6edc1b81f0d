package com.example.billing;

import java.util.List;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

@RestController
@SpringBootApplication
public class Billing {
    private final BillingService service;

    Billing(BillingService service) {
        this.service = service;
    }

    @GetMapping("/invoices")
    Object summarise() throws Exception {
        return service.summarise();
    }

    @GetMapping("/revenue")
    Object revenue() throws Exception {
        return service.revenue();
    }

    @GetMapping("/tax")
    Object tax() throws Exception {
        return service.tax();
    }

    @GetMapping("/export")
    Object export() throws Exception {
        return service.export();
    }

    @GetMapping("/number")
    Object nextNumber() throws Exception {
        return service.nextNumber();
    }

    @GetMapping("/rate")
    Object rate() throws Exception {
        return service.rate();
    }

    @GetMapping("/archive")
    Object archive() throws Exception {
        return service.archive();
    }

    @GetMapping("/mail")
    Object mail() throws Exception {
        return service.mail();
    }

    /** For Angular's shop. */
    @GetMapping("/api/rows")
    Object rows() {
        return service.summarise().stream().map(size -> java.util.Map.of("id", size, "name", "Invoice", "cents", 350)).toList();
    }

    @GetMapping("/retry")
    Object retry() throws Exception {
        return BillingService.pause();
    }

    @GetMapping("/customers/{name}")
    Object customer(@PathVariable String name) {
        return service.history(name, 2024);
    }

    @GetMapping("/refunds/{id}")
    Object refund(@PathVariable long id) {
        return service.refund(id);
    }

    public static void main(String[] arguments) {
        var context = SpringApplication.run(Billing.class, arguments);
        for (long id = 1; id <= 60; id++) {
            Invoice invoice = new Invoice();
            invoice.id = id;
            invoice.lines = List.of(100, 250);
            context.getBean(Invoices.class).save(invoice);
        }
        System.out.println("ready " + context.getEnvironment().getProperty("local.server.port"));
    }
}
