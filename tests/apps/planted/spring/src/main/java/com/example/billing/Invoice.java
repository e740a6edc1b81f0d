package com.example.billing;

import jakarta.persistence.ElementCollection;
import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import java.util.List;

@Entity
public class Invoice {
    @Id long id;
    @ElementCollection List<Integer> lines;

    List<Integer> getLines() {
        return lines;
    }
}
