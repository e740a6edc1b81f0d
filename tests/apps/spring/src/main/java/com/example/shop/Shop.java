package com.example.shop;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.scheduling.annotation.Async;
import org.springframework.scheduling.annotation.EnableAsync;
import org.springframework.stereotype.Service;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

@EnableAsync
@SpringBootApplication
public class Shop {
    public record Item(int id, int cents) {}

    @Service
    static class Prices {
        Item price(int id) {
            return new Item(id, 100 + id % 7);
        }

        @Async
        CompletableFuture<List<Item>> priceAll(int count) {
            return CompletableFuture.completedFuture(IntStream.range(0, count).mapToObj(this::price).toList());
        }
    }

    @RestController
    static class Items {
        private final Prices prices;

        Items(Prices prices) {
            this.prices = prices;
        }

        @GetMapping("/later")
        CompletableFuture<List<Item>> later(@RequestParam int count) {
            return prices.priceAll(count);
        }

        @GetMapping("/items")
        List<Item> list(@RequestParam int count) {
            return IntStream.range(0, count).mapToObj(prices::price).toList();
        }
    }

    public static void main(String[] arguments) {
        var context = SpringApplication.run(Shop.class, arguments);
        System.out.println("ready " + context.getEnvironment().getProperty("local.server.port"));
    }
}
