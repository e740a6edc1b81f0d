package com.example.billing;

import java.util.List;
import org.springframework.data.jpa.repository.JpaRepository;
import org.springframework.data.jpa.repository.Query;

interface Invoices extends JpaRepository<Invoice, Long> {
    @Query("from Invoice i join fetch i.lines")
    List<Invoice> findWithLines();
}
