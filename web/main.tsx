import { QueryClientProvider } from '@tanstack/react-query';
import { createRoot } from 'react-dom/client';
import { queries } from './api.js';
import { App } from './app.js';
import { takeToken } from './connection.js';
import { rememberPlace, resumePlace } from './place.js';
import './base.css';
import './frame.css';
import './changes/changes.css';
import './history/history.css';
import './diff/diff.css';
import './snapshots/snapshots.css';

if (takeToken()) resumePlace();
addEventListener('pagehide', rememberPlace);
// A new link to the same port, pasted into this tab, may change only what follows the #.
addEventListener('hashchange', () => takeToken() && location.reload());

createRoot(document.getElementById('app') as HTMLElement).render(
  <QueryClientProvider client={queries}>
    <App />
  </QueryClientProvider>,
);
