cold: {temperature: 300}
hot: {temperature: 500}
