const TIMEOUT_MS = 10_000;

/**
 * Calls this page's own server, under whatever path a proxy has put it. Where a token is needed, the browser asked for it
 * as a password when it opened the page, and sends it again here.
 */
export async function call<Answer>(route: string, body?: string): Promise<Answer> {
  // A URL with credentials can open a page, but `fetch` refuses it.
  const response = await fetch(new URL(route, location.origin + location.pathname), {
    signal: AbortSignal.timeout(TIMEOUT_MS),
    ...(body !== undefined && { method: 'POST', body, headers: { 'content-type': 'application/json' } }),
  }).catch(() => Promise.reject(new Error('The process does not answer.')));
  if (response.status === 401) throw new Error('The token was refused. Reload the page, and give it as the password.');
  if (response.ok) return response.json();
  const refusal = await response.json().catch(() => undefined);
  throw new Error(refusal?.error?.message ?? `The server answered ${response.status}.`);
}
