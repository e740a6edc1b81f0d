// Loads a script whose map never comes, reports, and loads itself again whenever the test asks for `/go`.

function loaded() {
  const source = new EventSource('/events');
  source.onmessage = ({ data }) => {
    if (data === 'first') fetch('/results', { method: 'POST', body: JSON.stringify(self.ran) });
    else location.reload();
  };
}

document.head.append(Object.assign(document.createElement('script'), { src: '/mapless.js', onload: loaded }));
