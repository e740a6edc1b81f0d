function report() {
  fetch(`/jitter?ran=${window.ran.join('-')}`);
}

function loadLazily() {
  const script = document.createElement('script');
  script.integrity = 'sha256-hqCPXwMiLW8sOQ7mUWMk8F2+GFphrQx1X6uHCfiJlEY=';
  Object.assign(script, { src: 'lazy.js', onload: report, onerror: report });
  document.head.append(script);
}

window.addEventListener('load', loadLazily);
