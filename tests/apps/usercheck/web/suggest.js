'use strict';
// Asks the servlet for a free name that is like the one in the field.

async function suggestName() {
  const reply = await fetch(`/suggestion?id=${encodeURIComponent(document.getElementById('name').value)}`);
  showSuggestion(await reply.text());
}

function showSuggestion(name) {
  document.getElementById('suggestion').textContent = name;
}

document.getElementById('suggest').addEventListener('click', suggestName);
