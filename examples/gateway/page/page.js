const $ = (id) => document.getElementById(id);

// Not a cookie, which the browser would also send to every other port of this host.
localStorage.conversation ??= crypto.randomUUID();

async function send(url, request) {
  const response = await fetch(url, request);
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

const call = (path, body = {}) =>
  send(path, { method: 'POST', headers: { Conversation: localStorage.conversation }, body: JSON.stringify(body) });

/** Names and logs come from a job, so they only ever become text nodes. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function bytes(count) {
  const power = Math.min(3, Math.floor(Math.log10(count || 1) / 3));
  return `${Number((count / 1000 ** power).toFixed(1))} ${['B', 'kB', 'MB', 'GB'][power]}`;
}

function row({ name, type, size, url }) {
  const label = url ? element('a', { href: url, target: '_blank' }, name) : element('span', {}, name);
  return element('li', {}, label, element('small', {}, type === 'directory' ? 'zip' : bytes(size)));
}

async function refresh() {
  const { inputs, results, zip, usage } = await call('/state');
  const charts = results.filter(({ name, type }) => type === 'file' && /\.(png|jpe?g|gif|webp|svg)$/i.test(name));
  $('inputs').replaceChildren(...inputs.map(row));
  $('charts').replaceChildren(...charts.map(({ name, url }) => element('img', { src: url, alt: name })));
  $('results').replaceChildren(...results.map(row));
  Object.assign($('zip'), { href: zip ?? '/', hidden: !zip });
  const figures = {
    Stored: bytes(usage.stored_bytes),
    Received: bytes(usage.received_bytes),
    Sent: bytes(usage.sent_bytes),
    Requests: usage.requests,
    Conversations: usage.workspaces,
  };
  $('usage').replaceChildren(
    ...Object.entries(figures).flatMap(([name, value]) => [element('dt', {}, name), element('dd', {}, value)]),
  );
}

/** Does one thing at a time, and says how it went. */
async function act(doing, work) {
  const say = (textContent, className = '') => Object.assign($('status'), { textContent, className });
  $('controls').disabled = true;
  say(doing);
  try {
    say(await work().finally(refresh));
  } catch (error) {
    say(error.message, 'failed');
  }
  $('controls').disabled = false;
}

$('file').onchange = () =>
  act('Uploading…', async () => {
    const [file] = $('file').files;
    $('file').value = '';
    const { url } = await call('/upload-link', { name: file.name });
    await send(url, { method: 'PUT', body: file });
    return `Uploaded ${file.name}.`;
  });

$('run').onclick = () =>
  act('Running…', async () => {
    $('log').textContent = '';
    const { succeeded, log } = await call('/run', { code: $('code').value });
    $('log').textContent = log;
    if (!succeeded) throw new Error('The job failed.');
    return 'The job succeeded.';
  });

act('Loading…', async () => {
  $('code').value = await (await fetch('job.py')).text();
  return 'Ready.';
});
