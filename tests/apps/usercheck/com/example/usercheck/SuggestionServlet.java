package com.example.usercheck;

import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.sql.SQLException;

/** Offers a free name that is like a taken one. */
final class SuggestionServlet extends HttpServlet {
    private Accounts accounts;

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response)
            throws IOException, ServletException {
        try {
            accounts = accounts != null ? accounts : new Accounts();
            response.setContentType("text/plain");
            response.getWriter().print(accounts.firstFree(request.getParameter("id")));
        } catch (SQLException e) {
            throw new ServletException(e);
        }
    }
}
