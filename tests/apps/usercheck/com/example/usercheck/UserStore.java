package com.example.usercheck;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;

/** Reads the whole file for every question, which is what the trace shows. */
final class UserStore {
    private final Path file;

    UserStore(Path file) {
        this.file = file;
    }

    boolean contains(String name) throws IOException {
        for (String line : Files.readAllLines(file)) {
            if (normalize(line).equals(name)) {
                return true;
            }
        }
        return false;
    }

    private static String normalize(String name) {
        return name.strip().toLowerCase(Locale.ROOT);
    }
}
