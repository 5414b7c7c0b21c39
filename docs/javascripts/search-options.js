// The search reads a leading hyphen as "without", and so would never find an option like --fps.
// Escape the hyphens of options in each query, twice over, since the theme parses it twice.
{
  const QUERY = 2; // the type of the theme's message
  const escaped = (option) => option.replaceAll("-", String.raw`\\\-`);
  const post = Worker.prototype.postMessage;
  Worker.prototype.postMessage = function (message, ...rest) {
    if (message?.type === QUERY) {
      message = { ...message, data: message.data.replace(/--[\w-]+/g, escaped) };
    }
    return post.call(this, message, ...rest);
  };
}
