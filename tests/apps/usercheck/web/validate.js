'use strict';
// Asks the servlet whether a user name is taken, as it is typed.

function validateUserId() {
  const name = document.getElementById('name').value;
  const request = new XMLHttpRequest();
  request.open('GET', `/validate?id=${encodeURIComponent(name)}`);
  request.onload = showResult;
  request.send();
}

function showResult() {
  document.getElementById('verdict').textContent = this.responseText;
}

document.getElementById('name').addEventListener('keyup', validateUserId);
